"""What any probe needs in its throwaway worker."""

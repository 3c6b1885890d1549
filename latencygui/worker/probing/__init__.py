"""Gives any probe what it needs in its throwaway worker."""

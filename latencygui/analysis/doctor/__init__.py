"""From facts about a machine to what it can do, what it lacks, and the cure."""

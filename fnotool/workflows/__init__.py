"""What each command does, free of any terminal."""

"""Pure checks of one turn, and of a run of turns."""

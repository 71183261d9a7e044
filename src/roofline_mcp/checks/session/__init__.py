"""The checks of a session: turns that somebody else sent, each following from another."""

"""The tap: a relay in this process, and a recorder in another, so that nothing it does can hold up the traffic."""

"""Which server a call means, the connection to it, and what is known of its stack."""

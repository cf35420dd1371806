"""Ray: the session, its nodes, what work asks of them, and running it there."""

"""Running simulation jobs on threads, processes or a cluster, with resume and progress."""

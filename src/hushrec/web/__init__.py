"""HTTP and TLS, for the parties that run as processes of their own."""

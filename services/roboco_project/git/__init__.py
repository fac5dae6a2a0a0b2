"""Everything that touches a repository. Nothing here knows the database or gRPC."""

"""What every importer builds with: layers that come with their parameters."""

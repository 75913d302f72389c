"""What people look at: pictures of graphs, plots and the progress bar."""

"""What every part needs: errors, checks of arguments, arrays, memory and files."""

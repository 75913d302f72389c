"""The way into Java. Nothing outside this package imports jpype."""

"""What any file comes to: lines for conda and pip, each with its place."""

description: A project's own feature
options:
  word: hi
env: {GREETING: "${{ word }}"}

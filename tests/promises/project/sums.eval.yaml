eval: Sums are told from echoes
server: good
runs: 2
cases:
  - {prompt: Add 1 and 2., tool: add}
  - {prompt: Repeat this., tool: echo}

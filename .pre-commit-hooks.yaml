- id: mdplang-fmt
  name: mdplang fmt
  description: Give .mdp specs the standard layout.
  entry: mdplang fmt
  language: python
  files: \.mdp$

# A change to a base file or a map can break specs that did not change, so this hook checks a whole folder,
# whichever files a commit changes or removes.
- id: mdplang-check
  name: mdplang check
  description: Find faults in .mdp specs, without solving them.
  entry: mdplang check
  args: [.]
  language: python
  always_run: true
  pass_filenames: false

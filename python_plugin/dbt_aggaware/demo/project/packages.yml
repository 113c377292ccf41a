packages:
  # A copy, so that the demo needs no network. Your own project names the git URL instead.
  - local: vendor/aggaware

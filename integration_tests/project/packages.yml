packages:
  - local: ../aggaware  # The tests copy the package beside this project.

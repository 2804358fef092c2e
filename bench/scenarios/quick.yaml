# A first look: local against remote in a few seconds, without the stages alone.
duration: 1s
repeats: 2
isolate: false

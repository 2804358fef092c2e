# Two whole passes with the evaluation transform, with a digest that local and remote must share.
transform: eval
epochs: 2
isolate: false

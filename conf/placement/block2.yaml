name: block2

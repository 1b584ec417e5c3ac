name: block1

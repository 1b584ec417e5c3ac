name: block7

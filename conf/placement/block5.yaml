name: block5

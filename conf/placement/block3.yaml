name: block3

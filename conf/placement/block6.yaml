name: block6

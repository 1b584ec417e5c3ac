name: block8

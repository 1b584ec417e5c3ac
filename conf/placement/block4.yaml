name: block4

name: none  # every image is already a face crop
some_blends: 0  # the fraction of self-blends in +experiment=fast

name: fan  # YuNet's box, and 68 points from face-alignment (the extra `fan`)
some_blends: 0.2  # the fraction of self-blends in +experiment=fast

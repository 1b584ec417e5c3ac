name: tddfa  # YuNet's box, and 68 points from 3DDFA_V2's network
some_blends: 0.2  # the fraction of self-blends in +experiment=fast

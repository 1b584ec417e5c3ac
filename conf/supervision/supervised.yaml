name: supervised  # Eq. 3; fakes without a mask take Eq. 4
weight: 1

name: mediapipe  # as tddfa, with eyelids and lips from MediaPipe's networks
some_blends: 0.2  # the fraction of self-blends in +experiment=fast

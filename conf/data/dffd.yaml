_target_: forgery.data.readers.dffd.read
root: ???
ffpp_root: null
celeba_root: null
dfl_root: null  # DeepFaceLab videos

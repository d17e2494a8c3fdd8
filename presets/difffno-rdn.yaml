extends: difffno-edsr

about:
  summary: DiffFNO at the paper's size, with the RDN encoder. Needs --data, such as DIV2K.

model:
  encoder: rdn

# DSFNO as its authors released it, its two ablations, and the two forms that only the paper's text describes.
model:
  name: fno
  width: 20
  modes: 12
  depth: 4
  dynamic: [-1]

variants:
  dynamic-only:
    about:
      summary: The ablation of DSFNO in which modes do not interact.
      quoted: ""
      inferred: {ablation: "G = Z S, since the paper gives no formula."}
    model: {mode_mixing: none}
  interaction-only:
    about:
      summary: The ablation of DSFNO in which the kernel does not depend on the input.
      quoted: ""
      inferred: {ablation: "Y = Z + G, since the paper gives no formula."}
    model: {input_dependent: false}
  all-dynamic:
    about: {summary: DSFNO with every layer dynamic., source: "DSFNO paper, section 4.2", quoted: ""}
    model: {dynamic: [0, 1, 2, 3]}
  dense:
    about: {summary: DSFNO with one matrix over all kept modes., source: "DSFNO paper, section 4.3", quoted: ""}
    model: {mode_mixing: dense}
  static:
    about: {summary: DSFNO with no dynamic layer and nothing else changed., source: fnotool's control, quoted: ""}
    model: {dynamic: []}

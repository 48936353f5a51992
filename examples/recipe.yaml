# tokenbale build examples/recipe.yaml -o out/demo
card:
  title: Farm daybooks, tokenized
  description: Generated entries from the daybooks of imaginary farms, as GPT-2 ids. They are a sample for trying tokenbale.
  language: [en]
  columns: {id: "The id of the entry."}

defaults: {eos: 50256, seed: 1}

configs:
  documents:
    run: convert
    sources: [mds/]
    holdout: {validation: 0.1}
  packed-1024: {run: pack, from: documents, length: 1024, shuffle: true}

format: jb-book
root: book/index
parts:
  - caption: Before you start
    chapters:
      - file: book/notation
  - caption: Local metric fusion
    numbered: 1
    chapters:
      - file: book/why
      - file: book/global_metric
      - file: book/local_biases
      - file: book/fusion
      - file: book/benchmarks
  - caption: Stochastic outcomes
    numbered: 1
    chapters:
      - file: book/stochastic_nca
      - file: book/tandem_queue
      - file: book/wafer_fab
      - file: book/real_queues
  - caption: Other learners
    numbered: 1
    chapters:
      - file: book/neighbour_losses
      - file: book/closed_forms
      - file: book/judgements
      - file: book/many_metrics
      - file: book/sparse_metrics
      - file: book/curved_metrics
  - caption: Beyond the papers
    numbered: 1
    chapters:
      - file: book/fused_nca
      - file: book/contrastive
      - file: book/deep_nca
      - file: book/comparison
  - caption: Images
    numbered: 1
    chapters:
      - file: book/reidentification
      - file: book/faces
  - caption: Guides
    chapters:
      - file: book/own_data
      - file: book/choosing
      - file: book/from_metric_learn
      - file: book/speed
      - file: book/cluster
  - caption: Reference
    chapters:
      - file: book/api
      - file: book/limits
      - file: book/paper_index
      - file: book/departures
      - file: book/bibliography

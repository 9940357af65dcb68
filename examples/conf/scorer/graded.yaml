_target_: examples.new_scorer.GradedScorer
grades: ["0", "1", "2", "3"]

// Measures draws: each one's run, its alternative, and the calibration that predicts it.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "bench/commands/validate/draw.h"
#include "bench/commands/validate/loopback_store.h"
#include "bench/harness/study.h"
#include "bench/model/calibration.h"

namespace feedbench::bench::validate {

// Whether the user named the data, so that draws use no generated set of their own.
bool HasOwnData(const Scenario& scenario);

class DrawChecker {
 public:
  // `base` is gathered, and is what every run starts from. The other two must outlive it.
  DrawChecker(Scenario base, bool batch_given, LoopbackStore& store, Study& study)
      : base_(std::move(base)), batch_given_(batch_given), store_(store), study_(study) {}

  // Adds the draw and its run to `result`. A run that fails is a finding. The failures returned
  // are Ctrl-C, and data or options that no draw could use.
  Status Check(uint32_t number, Result& result);

 private:
  // One set in one store, loaded in one mode.
  struct Calibrated {
    Scenario scenario;
    Calibration model;
    DrawFacts facts;
  };
  // One draw while it is measured.
  struct Attempt {
    Configuration configuration;
    // Without the configuration's settings, and with them.
    Scenario unconfigured;
    Scenario scenario;
    std::vector<Result> repeats;
    std::vector<Result> alternatives;
    DrawCheck check;
    Prediction prediction;
  };

  StatusOr<Scenario> ScenarioFor(const Draw& draw);
  StatusOr<Calibrated> Calibrate(const Scenario& scenario, const Draw& draw);
  Status Measure(const Draw& draw, Calibrated& calibrated, Attempt& attempt);
  Status MeasureAlternative(const DrawFacts& facts, Attempt& attempt);
  Status MeasureAgain(Attempt& attempt);
  Status CheckPrediction(const Draw& draw, Calibrated& calibrated, Attempt& attempt);
  // Adds a repeat that has a rate.
  Status Repeat(const Scenario& scenario, std::vector<Result>& repeats);

  static StatusOr<Scenario> AlternativeOf(const Attempt& attempt);
  static void Predict(const Calibration& model, Attempt& attempt);
  static void Judge(Attempt& attempt);

  const Scenario base_;
  const bool batch_given_;
  LoopbackStore& store_;
  Study& study_;
  std::map<std::string, Calibrated> calibrations_;
};

}  // namespace feedbench::bench::validate

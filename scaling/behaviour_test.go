package scaling

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func TestALoadThatQuadruplesIsAnsweredInOneStepAndItsFallWithinAMinute(t *testing.T) {
	for _, name := range []string{"ds2", "proactive"} {
		for seed := range uint64(30) {
			s := newSite(t, name, time.Second, 1)
			s.noise, s.random = 0.03, rand.New(rand.NewPCG(seed, 0))
			s.run(0.65, time.Duration(5+seed*seed)*time.Second)
			rise := s.now
			s.tick(0.65 + 1.95*s.random.Float64()) // The rise comes within an observation.
			s.run(2.6, 2*time.Minute)
			if at := s.expect(1, 0, 3, 4)[0].at - rise; at > 6*time.Second {
				t.Errorf("%s, seed %d: grew after %v", name, seed, at)
			}
			s.run(0.65, 50*time.Second)
			if s.nodes != 1 || len(s.steps) > 2 {
				t.Errorf("%s, seed %d: %v after the fall at %v", name, seed, s.steps, s.now-50*time.Second)
			}
		}
	}
}

func TestSwingsAroundOneNodeCauseOneStepUpAtMost(t *testing.T) {
	forEach(t, 1, func(_ *testing.T, s *site) {
		for range 400 {
			s.run(0.9, 10*time.Second)
			s.run(1.1, 10*time.Second)
		}
		s.expect(1, 0, 2, 2)
	})
}

func TestAnIdleSiteGrowsToTwentyInOneStep(t *testing.T) {
	for _, offset := range []int{0, 1, 7, 13, 14} {
		forEach(t, 1, func(_ *testing.T, s *site) {
			s.run(0, 10*time.Minute+time.Duration(offset)*time.Second)
			s.run(19.5, time.Hour)
			s.expect(1, 0, 20, 24)
		})
	}
}

func TestALimitThatNodesDoNotLiftGetsOneTrial(t *testing.T) {
	for name, c := range map[string]struct {
		set   func(*site)
		load  float64
		named string
	}{
		"slow sink":           {func(s *site) { s.sink = 0.5 }, 3, "slow sink"},
		"slow sink, low load": {func(s *site) { s.sink = 0.3 }, 0.6, "slow sink"},
		"slow sink, queueing": {func(s *site) { s.sink, s.queues = 0.5, true }, 3, "slow sink"},
		"hot key":             {func(s *site) { s.pinned = func(int) float64 { return 100 } }, 3, "hot key"},
		"hot key, queueing":   {func(s *site) { s.pinned, s.queues = func(int) float64 { return 100 }, true }, 3, "hot key"},
	} {
		t.Run(name, func(t *testing.T) {
			forEach(t, 1, func(t *testing.T, s *site) {
				s.noise = 0.02
				s.run(0.2, time.Minute)
				c.set(s)
				s.run(c.load, 3*time.Hour)
				s.expect(1, 1, 1, 1)
				if !strings.Contains(s.last.Bottleneck, c.named) {
					t.Errorf("got %+v", s.last)
				}

				s.sink, s.pinned, s.queues, s.queue = 0, nil, false, 0
				s.run(0.2, 10*time.Minute)
				s.run(3, 10*time.Minute)
				if s.nodes < 4 || s.last.Bottleneck != "" {
					t.Errorf("once the limit is gone: %d nodes and %+v", s.nodes, s.last)
				}
			})
		})
	}
}

func TestAKnownBottleneckIsNamedWithoutATrial(t *testing.T) {
	forEach(t, 1, func(t *testing.T, s *site) {
		s.sink, s.edit = 0.5, func(o *Observation) { o.Bottleneck = "the sink of query q" }
		s.run(3, time.Hour)
		s.expect(0, 0, 1, 1)
		if s.last.Bottleneck != "the sink of query q" || !strings.Contains(s.last.Reason, "the sink of query q") {
			t.Errorf("got %+v", s.last)
		}
	})
}

func TestTheNodesOfATrialThatHelpedAreKept(t *testing.T) {
	forEach(t, 1, func(_ *testing.T, s *site) {
		s.sink = 3
		s.run(10, time.Hour)
		s.expect(1, 1, 4, 4)
	})
}

func TestNoNodeGoesWhileABacklogIsWorkedOff(t *testing.T) {
	forEach(t, 8, func(t *testing.T, s *site) {
		left := time.Hour
		s.edit = func(o *Observation) { o.Backlog, o.Busiest = left, 1 }
		for ; left > slightBacklog; left -= time.Second / 2 {
			s.tick(0.5)
		}
		s.expect(0, 0, 8, 8)
		s.edit = nil
		s.run(0.5, 10*time.Minute)
		if s.nodes != 1 {
			t.Errorf("afterwards: %v", s.steps)
		}
	})
}

func TestABacklogGetsNodesOfItsOwn(t *testing.T) {
	forEach(t, 5, func(t *testing.T, s *site) {
		s.queues, s.queue = true, 4*600
		s.run(4, 15*time.Minute)
		if s.queue > 1 || s.steps[0].to < 8 {
			t.Errorf("%.0f node-seconds are left after %v", s.queue, s.steps)
		}
	})
}

func TestOneSaturatedNodeIsSeenThoughTheMeanIsLow(t *testing.T) {
	for _, pinned := range []float64{0.99, 1.3} {
		forEach(t, 4, func(t *testing.T, s *site) {
			s.pinned = func(nodes int) float64 {
				if nodes > 4 {
					return 0.7
				}
				return pinned
			}
			s.run(1.6, 2*time.Hour)
			s.expect(1, 0, 5, 5)
			s.run(0.3, 15*time.Minute)
			if s.nodes != 1 {
				t.Errorf("after the fall: %v", s.steps)
			}
		})
	}
}

func TestAFullSiteGrowsEvenIfItsDemandIsUnderstated(t *testing.T) {
	forEach(t, 1, func(_ *testing.T, s *site) {
		s.edit = func(o *Observation) { o.Demand /= 4 }
		s.run(2.5, time.Hour)
		s.expect(2, 0, 3, 3)
	})
}

func TestBurstsWithPausesBetweenThemAreALoad(t *testing.T) {
	forEach(t, 1, func(t *testing.T, s *site) {
		for range 600 {
			s.tick(9)
			s.run(0, 2*time.Second)
		}
		if s.nodes < 3 {
			t.Errorf("got %v", s.steps)
		}
	})
}

func TestNodesThatNeverComeAreAskedForStillAndNothingIsBlamed(t *testing.T) {
	forEach(t, 1, func(t *testing.T, s *site) {
		s.broken, s.sink = true, 0.8
		s.run(3, time.Hour)
		if s.last.Nodes < 4 || s.last.Bottleneck != "" {
			t.Errorf("got %+v", s.last)
		}
	})
}

func TestFixedCostsLeaveLessOfANode(t *testing.T) {
	forEach(t, 1, func(_ *testing.T, s *site) {
		s.edit = func(o *Observation) { o.Fixed = nodeCores / 2 }
		s.run(2.2, time.Hour)
		s.expect(1, 0, 5, 6)
	})
}

func TestStateKeepsTheNodesThatHoldIt(t *testing.T) {
	forEach(t, 8, func(_ *testing.T, s *site) {
		s.edit = func(o *Observation) { o.Memory = 3e8 }
		s.run(0.5, time.Hour)
		s.expect(0, 1, 4, 4)
	}, func(l *Limits) { l.NodeMemory = 1e8 })
}

func TestTheBootTimeIsLearnt(t *testing.T) {
	s := newSite(t, "ds2", time.Second, 1)
	s.boot = 40 * time.Second
	for range 6 {
		s.run(3, 5*time.Minute)
		s.run(0.5, 5*time.Minute)
	}
	if (s.last.Boot - s.boot).Abs() > 3*time.Second {
		t.Errorf("got %v", s.last.Boot)
	}
}

func TestThresholdAddsAndRemovesOneNodeAtATime(t *testing.T) {
	s := newSite(t, "threshold", 2*time.Minute, 1)
	s.run(2, 10*time.Minute)
	if steps := s.expect(2, 0, 3, 3); steps[0].at != 31*time.Second || steps[1].at != 181*time.Second {
		t.Errorf("got %v", steps)
	}
	s.run(1.61, 10*time.Minute)
	s.expect(0, 0, 3, 3)
	fall := s.now
	s.run(0.5, 20*time.Minute)
	if steps := s.expect(0, 2, 1, 1); steps[0].at-fall != 5*time.Minute || (steps[1].at-steps[0].at).Round(time.Minute) != 5*time.Minute {
		t.Errorf("got %v after %v", steps, fall)
	}
}

// waves runs a load that swings between 4 and 16 nodes every half hour, and returns the mean share shed.
func (s *site) waves(d time.Duration) (shed float64) {
	for end := s.now + d; s.now < end; {
		s.tick(wave(s.now))
		shed += s.seen.Shed / d.Seconds()
	}
	return shed
}

func wave(at time.Duration) float64 { return 10 + 6*math.Sin(4*math.Pi*at.Hours()) }

func TestProactiveGrowsAheadOfALoadThatItHasLearnt(t *testing.T) {
	shed := map[string]float64{}
	for _, name := range []string{"ds2", "proactive"} {
		s := newSite(t, name, 2*time.Minute, 10)
		s.waves(6 * time.Hour)
		shed[name] = s.waves(6 * time.Hour)
	}
	if shed["proactive"] > shed["ds2"]/4 {
		t.Errorf("got %v", shed)
	}
}

func TestAForecastThatIsWorseThanNoChangeIsIgnored(t *testing.T) {
	run := func(forecast func(float64) float64) (shed, nodeHours float64) {
		s := newSite(t, "proactive", 2*time.Minute, 10)
		var err error
		if s.policy, err = NewProactive(Limits{MinNodes: 1, MaxNodes: 50, NodeCores: nodeCores, Boot: s.boot}, forecast); err != nil {
			t.Fatal(err)
		}
		return s.waves(3 * time.Hour), s.nodeHours
	}
	wantShed, wantHours := run(func(recent float64) float64 { return recent })
	for _, factor := range []float64{0, 5, -1, math.NaN(), math.Inf(1)} {
		if shed, hours := run(func(recent float64) float64 { return factor * recent }); shed != wantShed || hours != wantHours {
			t.Errorf("%g times the rate: shed %g in %g node-hours, want %g in %g", factor, shed, hours, wantShed, wantHours)
		}
	}
}

func TestProactiveGrowsForMemoryAndNetwork(t *testing.T) {
	for resource, edit := range map[string]func(*Observation){
		"memory":  func(o *Observation) { o.Memory = 3e8 },
		"network": func(o *Observation) { o.Network = 3.5e8 },
	} {
		s := newSite(t, "proactive", time.Second, 1, func(l *Limits) { l.NodeMemory, l.NodeNetwork = 1e8, 1e8 })
		for s.edit = edit; len(s.steps) == 0 && s.now < time.Minute; {
			s.tick(0.5)
		}
		if s.last.Nodes != 4 || !strings.Contains(s.last.Reason, resource) {
			t.Errorf("%s: got %+v", resource, s.last)
		}
	}
}

func TestProactiveKeepsNodesLongerIfStateIsSlowToMove(t *testing.T) {
	var waits []time.Duration
	for _, state := range []float64{0, 4e9} {
		s := newSite(t, "proactive", time.Second, 4)
		s.edit = func(o *Observation) { o.Memory = state }
		s.run(0.5, time.Hour)
		waits = append(waits, s.expect(0, 1, 1, 1)[0].at)
	}
	if waits[0] > time.Minute || waits[1] < 5*time.Minute {
		t.Errorf("got %v", waits)
	}
}

// Package hybrid joins a store that a fleet shares with this replica's memory.
// The memory holds the limits that are not shared, and stands in for the shared
// store when that fails.
package hybrid

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"example.com/rampmeter/ratelimit"
	"example.com/rampmeter/ratelimit/memory"
)

// Fallback is how shared limits are decided when their store fails. Local limits are enforced as ever.
type Fallback string

const (
	// Local enforces them alone, from the passes and refusals that this replica has seen.
	Local Fallback = "local"
	// Allow lets requests through them, uncounted.
	Allow Fallback = "allow"
	// Deny fails the call.
	Deny Fallback = "deny"
)

// Store is a [ratelimit.Store] that charges local and shared limits all or
// none. Only Charge falls back: Peek and Reset report the shared store's error.
type Store struct {
	shared    ratelimit.Store
	local     *localLimits
	mirror    mirror
	fallback  Fallback
	fallbacks atomic.Int64
}

// New returns a store that keeps all that it needs within the memory store's budget.
func New(shared ratelimit.Store, local *memory.Store, fallback Fallback) *Store {
	return &Store{shared: shared, local: newLocalLimits(local), mirror: mirror{local}, fallback: fallback}
}

// Fallbacks returns how many calls the shared store has failed to decide.
func (s *Store) Fallbacks() int64 { return s.fallbacks.Load() }

// Charge implements [ratelimit.Store].
func (s *Store) Charge(ctx context.Context, charges []ratelimit.Charge) error {
	w := workspaces.Get().(*workspace)
	defer w.release()
	if !slices.ContainsFunc(charges, func(c ratelimit.Charge) bool { return c.Local }) {
		return s.decideShared(ctx, w, charges, true)
	}
	if w.split(charges); len(w.shared) == 0 {
		s.local.charge(ctx, charges)
		return nil
	}
	// A local refusal still needs a look at the shared limits, for its reason and its wait.
	held := s.local.hold(ctx, w.local)
	err := s.decideShared(ctx, w, w.shared, held)
	if held {
		s.local.settle(w.local, err == nil && ratelimit.Admitted(w.shared))
	}
	w.join(charges)
	return err
}

// decideShared charges shared limits or, if take is false, only looks at them.
func (s *Store) decideShared(ctx context.Context, w *workspace, charges []ratelimit.Charge, take bool) (err error) {
	if s.fallback == Local {
		s.mirror.recall(ctx, w, charges)
	}
	if take {
		err = s.shared.Charge(ctx, charges)
	} else {
		err = s.shared.Peek(ctx, charges)
	}
	if err == nil {
		if s.fallback == Local {
			s.mirror.learn(ctx, w, charges, take)
		}
		return nil
	}

	s.fallbacks.Add(1)
	switch s.fallback {
	case Local:
		s.mirror.decide(ctx, w, charges, take)
	case Allow:
		for i := range charges {
			charges[i].Usage = ratelimit.Usage{Uncounted: true}
		}
	default:
		return err
	}
	return nil
}

// Peek implements [ratelimit.Store].
func (s *Store) Peek(ctx context.Context, charges []ratelimit.Charge) error {
	var w workspace
	w.split(charges)
	if err := s.shared.Peek(ctx, w.shared); err != nil {
		return err
	}
	s.local.peek(ctx, w.local)
	w.join(charges)
	return nil
}

// Reset implements [ratelimit.Store]. Other replicas drop what they remember
// of a count when the shared store lifts a refusal that they have seen.
func (s *Store) Reset(ctx context.Context, charges []ratelimit.Charge) error {
	var w workspace
	w.split(charges)
	if err := s.shared.Reset(ctx, w.shared); err != nil {
		return err
	}
	return s.mirror.memory.Reset(ctx, slices.Concat(charges, w.refusalsOf(w.shared)))
}

// workspace is the memory that one call needs.
type workspace struct {
	local, shared, passes []ratelimit.Charge

	refusals    []ratelimit.Charge
	refusalKeys []byte
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

func (w *workspace) release() {
	clear(w.local)
	clear(w.shared)
	clear(w.passes)
	w.local, w.shared, w.passes = w.local[:0], w.shared[:0], w.passes[:0]
	workspaces.Put(w)
}

func (w *workspace) split(charges []ratelimit.Charge) {
	for _, c := range charges {
		if c.Local {
			w.local = append(w.local, c)
		} else {
			w.shared = append(w.shared, c)
		}
	}
}

// join gives the charges that were split their usages.
func (w *workspace) join(charges []ratelimit.Charge) {
	local, shared := w.local, w.shared
	for i := range charges {
		if c := &charges[i]; c.Local {
			c.Usage, local = local[0].Usage, local[1:]
		} else {
			c.Usage, shared = shared[0].Usage, shared[1:]
		}
	}
}

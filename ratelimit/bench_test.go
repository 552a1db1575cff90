package ratelimit_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"example.com/rampmeter/ratelimit"
	"example.com/rampmeter/ratelimit/memory"
)

const ample = ratelimit.MaxAmount

func perClientUnder(name string, match ratelimit.Condition) ratelimit.Limit {
	return ratelimit.Limit{Name: name, Match: []ratelimit.Condition{match}, Per: []ratelimit.KeyPart{ratelimit.PerClient}, Limit: ample, Window: time.Minute}
}

// systemLimiter has the dual window and then the given limits, on the machine's clock.
func systemLimiter(tb testing.TB, limits ...ratelimit.Limit) *ratelimit.Limiter {
	store := memory.New(memory.Options{})
	tb.Cleanup(store.Close)
	return ratelimit.New(compile(tb, ratelimit.Config{Limits: append(ratelimit.DualWindow(ample, time.Minute, ample, time.Second), limits...)}), store)
}

func TestDecisionAllocatesNothing(t *testing.T) {
	limiter := systemLimiter(t, perClientUnder("api", prefix("/api")))
	for _, path := range []string{"/api/items/1?page=2", "//API/Items%201"} {
		request := ratelimit.Request{Host: "api.example.com:443", Path: path, Headers: ratelimit.HeaderMap{"x-client-id": "alice"}}
		// The least of several runs, because the race detector makes pools drop items at random.
		least := 1.0
		for range 50 {
			least = min(least, testing.AllocsPerRun(1, func() { _, _ = limiter.Decide(t.Context(), request) }))
		}
		if least > 0 {
			t.Errorf("a decision on %s allocates", path)
		}
	}
}

func clientIDs(count int) []string {
	ids := make([]string, count)
	for i := range ids {
		ids[i] = fmt.Sprintf("client-%07d", i)
	}
	return ids
}

// BenchmarkThreeLimits compares a whole decision with three look-ups in the
// limiter that Go programs usually write for themselves.
func BenchmarkThreeLimits(b *testing.B) {
	for _, clients := range []int{1, 1_000_000} {
		ids := clientIDs(clients)
		b.Run(fmt.Sprintf("clients=%d/rampmeter", clients), func(b *testing.B) {
			limiter, ctx := systemLimiter(b, perClientUnder("api", prefix("/api"))), b.Context()
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				d, _ := limiter.Decide(ctx, ratelimit.Request{Host: "api.example.com", Path: "/api/items/1", Client: ids[i%clients]})
				if d.Outcome != ratelimit.Allow {
					b.Fatal(d)
				}
			}
		})
		b.Run(fmt.Sprintf("clients=%d/x-time-rate", clients), func(b *testing.B) {
			var mu sync.Mutex
			limiters := map[string]*rate.Limiter{}
			allow := func(key string) bool {
				mu.Lock()
				limiter := limiters[key]
				if limiter == nil {
					limiter = rate.NewLimiter(ample, ample)
					limiters[key] = limiter
				}
				mu.Unlock()
				return limiter.Allow()
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if !allow("global") || !allow("api.example.com") || !allow(ids[i%clients]) {
					b.Fatal("refused")
				}
			}
		})
	}
}

// BenchmarkLargePolicy has one limit for each tenant, and requests for some of the tenants in
// random order. Cases with as many counts differ only in what the policy costs.
func BenchmarkLargePolicy(b *testing.B) {
	for _, kind := range []struct {
		name  string
		match func(tenant string) ratelimit.Condition
	}{
		{"prefix", func(tenant string) ratelimit.Condition { return prefix("/api/" + tenant + "/") }},
		{"path", func(tenant string) ratelimit.Condition {
			return ratelimit.Condition{Path: []string{"/{area}/" + tenant + "/{id}"}}
		}},
		{"host", func(tenant string) ratelimit.Condition {
			return ratelimit.Condition{Prefix: []string{"/api"}, Host: []string{tenant + ".example.com"}}
		}},
	} {
		for _, size := range []struct{ limits, inUse, counts int }{{100, 100, 100}, {100_000, 100, 100}, {100, 100, 100_000}, {100_000, 100_000, 100_000}} {
			b.Run(fmt.Sprintf("%s/limits=%d/in-use=%d/counts=%d", kind.name, size.limits, size.inUse, size.counts), func(b *testing.B) {
				rng := rand.New(rand.NewPCG(1, 2))
				limits := make([]ratelimit.Limit, size.limits)
				for i := range limits {
					tenant := fmt.Sprintf("%012x", rng.Uint64N(1<<48))
					limits[i] = perClientUnder(tenant, kind.match(tenant))
				}
				requests, order, clients := make([]ratelimit.Request, size.counts), rng.Perm(size.limits), clientIDs(size.counts/size.inUse)
				for i := range requests {
					tenant := limits[order[i%size.inUse]].Name
					requests[i] = ratelimit.Request{Host: tenant + ".example.com", Path: "/api/" + tenant + "/1", Client: clients[i/size.inUse]}
				}
				limiter, ctx := systemLimiter(b, limits...), b.Context()
				if counts, _ := limiter.Inspect(ctx, requests[0]); len(counts) != 3 {
					b.Fatalf("a request meets %d limits", len(counts))
				}
				for i := 0; b.Loop(); i++ {
					_, _ = limiter.Decide(ctx, requests[i%size.counts])
				}
			})
		}
	}
}

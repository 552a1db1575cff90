package redis_test

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/rampmeter/ratelimit"
	"example.com/rampmeter/ratelimit/redis"
	"example.com/rampmeter/test/harness"
	"example.com/rampmeter/test/redistest"
)

func onBothServers(t *testing.T, test func(t *testing.T, program string)) {
	t.Parallel()
	for _, program := range []string{redistest.Redis, redistest.Valkey} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			test(t, program)
		})
	}
}

// tryOpen defaults to a prefix of its own, and to a time-out that a busy machine will not reach.
func tryOpen(t testing.TB, url string, options redis.Options) (*redis.Store, error) {
	t.Helper()
	var err error
	options.Server, err = redis.ParseURL(url)
	harness.Check(t, err)
	options.Prefix, options.Timeout = cmp.Or(options.Prefix, rand.Text()), cmp.Or(options.Timeout, time.Minute)
	store, err := redis.Open(t.Context(), options)
	if err == nil {
		t.Cleanup(store.Close)
	}
	return store, err
}

func open(t testing.TB, url string, options redis.Options) *redis.Store {
	t.Helper()
	store, err := tryOpen(t, url, options)
	harness.Check(t, err)
	return store
}

func awaitUp(t *testing.T, store *redis.Store) {
	t.Helper()
	harness.Eventually(t, "the store to be up", func() bool { return store.Stats().Up })
}

func password(text string) func() (string, error) {
	return func() (string, error) { return text, nil }
}

func newClock() *ratelimit.VirtualClock {
	clock := new(ratelimit.VirtualClock)
	clock.Set(time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC))
	return clock
}

var algorithms = []ratelimit.Algorithm{ratelimit.Sliding, ratelimit.Fixed, ratelimit.Bucket}

func charge(key string, algorithm ratelimit.Algorithm, limit int64, window time.Duration) ratelimit.Charge {
	return ratelimit.Charge{
		Meter:   ratelimit.Meter{Name: algorithm.String(), Algorithm: algorithm, Window: window.Milliseconds()},
		Key:     []byte(algorithm.String() + key),
		Amounts: ratelimit.Amounts{Limit: limit, Capacity: limit, Cost: 1},
	}
}

func hourly(key string, limit int64) []ratelimit.Charge {
	return []ratelimit.Charge{charge(key, ratelimit.Sliding, limit, time.Hour)}
}

// usageAfter charges one count.
func usageAfter(t *testing.T, store ratelimit.Store, c ratelimit.Charge) ratelimit.Usage {
	t.Helper()
	charges := []ratelimit.Charge{c}
	harness.Check(t, store.Charge(t.Context(), charges))
	return charges[0].Usage
}

var twoAMinute = ratelimit.Limit{Name: "each", Per: []ratelimit.KeyPart{ratelimit.PerClient}, Limit: 2, Window: time.Minute}

func newLimiter(t testing.TB, store ratelimit.Store, config ratelimit.Config) *ratelimit.Limiter {
	t.Helper()
	policy, err := ratelimit.Compile(config)
	harness.Check(t, err)
	return ratelimit.New(policy, store)
}

// expect sends a request for each answer, which is "pass" or "LIMIT, wait SECONDS".
func expect(t *testing.T, limiter *ratelimit.Limiter, client string, answers ...string) {
	t.Helper()
	for i, want := range answers {
		d, err := limiter.Decide(t.Context(), ratelimit.Request{Host: "a.example", Client: client})
		got := "pass"
		if d.Outcome != ratelimit.Allow {
			got = fmt.Sprintf("%s, wait %d", d.Reason, d.RetryAfter)
		}
		if got != want || err != nil {
			t.Fatalf("request %d of %s: got %q (error %v), want %q", i+1, client, got, err, want)
		}
	}
}

// changes records a store's changes of state.
type changes struct {
	mu     sync.Mutex
	causes []error
}

func (c *changes) note(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.causes = append(c.causes, cause)
}

// expect takes, for each change, "up" or a part of its cause.
func (c *changes) expect(t *testing.T, want ...string) {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.EqualFunc(c.causes, want, func(cause error, want string) bool {
		return (cause == nil) == (want == "up") && (cause == nil || strings.Contains(cause.Error(), want))
	}) {
		t.Errorf("changes of state: %q, want %q", c.causes, want)
	}
}

package ratelimit_test

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"example.com/rampmeter/ratelimit"
)

func sent(t *testing.T, policy *ratelimit.Policy) *bytes.Buffer {
	var pipe bytes.Buffer
	if err := policy.Send(&pipe); err != nil {
		t.Fatal(err)
	}
	return &pipe
}

func received(t *testing.T, policy *ratelimit.Policy) *ratelimit.Policy {
	policy, err := ratelimit.Receive(sent(t, policy))
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func TestAReceivedPolicyIsWhole(t *testing.T) {
	config := ratelimit.DefaultConfig()
	config.OmitQuotaHeaders, config.Client.From = true, []string{"bearer", "ip"}
	config.Limits = append(config.Limits, perClientUnder("api", prefix("/api/*")))
	original := compile(t, config)
	policy := received(t, original)
	if got := policy.Config(); !reflect.DeepEqual(got, config) {
		t.Errorf("the config is %+v", got)
	}
	if got := policy.Warnings(); len(got) != 2 || !reflect.DeepEqual(got, original.Warnings()) {
		t.Errorf("the warnings are %v", got)
	}
	if got := slices.Collect(policy.Meters()); policy.Len() != 3 || got[2].Name != "api" || !slices.Equal(got, slices.Collect(original.Meters())) {
		t.Errorf("the meters are %+v", got)
	}
}

func TestAPolicyThatIsCutOffIsNotReceived(t *testing.T) {
	whole := sent(t, compile(t, ratelimit.DefaultConfig())).Bytes()
	for size := 0; size < len(whole); size += 13 {
		if _, err := ratelimit.Receive(bytes.NewReader(whole[:size])); err == nil {
			t.Fatalf("%d of %d bytes made a policy", size, len(whole))
		}
	}
}

package main

import (
	"context"
	"os"

	"go.uber.org/zap"

	"example.com/rampmeter/cmd/rampmeter/internal/reload"
	"example.com/rampmeter/cmd/rampmeter/internal/telemetry"
	"example.com/rampmeter/ratelimit"
	"example.com/rampmeter/ratelimit/policyfile"
)

// policySource keeps a sidecar's policy in step with its file, and reports on that.
type policySource struct {
	// watcher is nil for the built-in policy.
	watcher *reload.Watcher
	log     *zap.Logger
	metrics *telemetry.Metrics
}

func openPolicy(path string, log *zap.Logger, metrics *telemetry.Metrics) (s *policySource, policy *ratelimit.Policy, err error) {
	s = &policySource{log: log, metrics: metrics}
	var warnings policyfile.Problems
	if path == "" {
		policy, err = builtInPolicy()
	} else {
		s.watcher, policy, warnings, err = reload.Open(path)
	}
	if err != nil {
		return nil, nil, err
	}
	s.announce(policy, warnings)
	return s, policy, nil
}

func (s *policySource) announce(policy *ratelimit.Policy, warnings policyfile.Problems) {
	s.metrics.SetPolicy(policy)
	if len(warnings) > 0 {
		s.log.Warn("policy has warnings", zap.String("warnings", warnings.Error()))
	}
}

func (s *policySource) follow(ctx context.Context, hangups <-chan os.Signal, limiter *ratelimit.Limiter) {
	if s.watcher == nil {
		return
	}
	s.watcher.Run(ctx, hangups, func(policy *ratelimit.Policy, warnings policyfile.Problems, err error) {
		if err != nil {
			s.metrics.CountReload(err)
			s.log.Error("policy not reloaded", zap.Error(err))
			return
		}
		s.announce(policy, warnings)
		limiter.SetPolicy(policy)
		s.metrics.CountReload(nil)
		s.log.Info("policy reloaded", zap.Int("limits", policy.Len()))
	})
}

# Prometheus alerting rules. List this file under `rule_files`.
groups:
  - name: llm-stream-gateway
    rules:
      - alert: GatewayProviderRefusesOurAccount
        expr: sum by (provider, code) (increase(gateway_attempt_failures_total{code=~"provider_auth|provider_quota"}[10m])) > 0
        for: 0m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.provider }} answers {{ $labels.code }}. A fallback may be hiding it."
      - alert: GatewayStreamsFailing
        expr: sum(rate(gateway_streams_total{outcome=~"provider_.*|incomplete|overloaded|timeout|unavailable|internal"}[5m])) / sum(rate(gateway_streams_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Over 5% of streams end in a failure that is not the caller's."
      - alert: GatewayOutOfRoom
        expr: sum by (reason) (rate(gateway_refusals_total{reason!="draining"}[5m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "New streams are being refused for {{ $labels.reason }}. Add replicas."
      - alert: GatewayLostItsStore
        expr: max(gateway_store_unreachable) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A process cannot use its store, so its streams would not survive it."
      # A new process may count before its first scrape, which `increase` alone would miss.
      - alert: GatewayRecoveriesFailing
        expr: sum(increase(gateway_recoveries_total{cause!="provider",result="failed"}[15m])) > 0 or sum(gateway_recoveries_total{cause!="provider",result="failed"} unless gateway_recoveries_total{cause!="provider",result="failed"} offset 15m) > 0
        for: 0m
        labels: { severity: warning }
        annotations:
          summary: "Answers that a deploy or a crash interrupted could not go on."
      - alert: GatewayProcessLost
        expr: sum(increase(gateway_recoveries_total{cause="crash"}[15m])) > 0 or sum(gateway_recoveries_total{cause="crash"} unless gateway_recoveries_total{cause="crash"} offset 15m) > 0
        for: 0m
        labels: { severity: warning }
        annotations:
          summary: "A process was killed or cut off with streams open. Look for an out-of-memory kill, or a drain that was cut short."
      - alert: GatewayEvicting
        expr: sum by (kind) (rate(gateway_evictions_total[15m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The store is full, and {{ $labels.kind }}s go before their time. Raise its limits."
      - alert: GatewayBudgetNearlySpent
        expr: max by (key) (gateway_budget_spent_usd) / max by (key) (gateway_budget_usd) > 0.9
        for: 0m
        labels: { severity: warning }
        annotations:
          summary: "The key {{ $labels.key }} has spent over 90% of its budget."
      - alert: GatewayToolFailing
        expr: sum by (tool) (rate(gateway_tool_calls_total{outcome!="ok"}[10m])) / sum by (tool) (rate(gateway_tool_calls_total[10m])) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Most calls of {{ $labels.tool }} fail."
      - alert: GatewayManyBadCredentials
        expr: sum(increase(gateway_bad_credentials_total[5m])) > 100
        for: 0m
        labels: { severity: warning }
        annotations:
          summary: "Over 100 requests in five minutes had no valid credential."

# Cases for the manual's rules. Each has series that must fire, beside others that must not.
rule_files: [manual-*.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'workload_submitted_total{pipeline="Full"}', values: 0+1000x20 }
      - { series: 'workload_outcomes_total{pipeline="Full", outcome="completed"}', values: 0+900x20 }
      - { series: 'workload_outcomes_total{pipeline="Full", outcome="queue_full"}', values: 0+100x20 }
      - { series: 'workload_submitted_total{pipeline="Fine"}', values: 0+1000x20 }
      - { series: 'workload_outcomes_total{pipeline="Fine", outcome="completed"}', values: 0+795x20 }
      - { series: 'workload_outcomes_total{pipeline="Fine", outcome="cancelled"}', values: 0+200x20 }
      - { series: 'workload_outcomes_total{pipeline="Fine", outcome="queue_full"}', values: 0+5x20 }
      - { series: 'workload_route_requests_total{route="GET /a"}', values: 0+100x20 }
      - { series: 'workload_route_refusals_total{route="GET /a"}', values: 0+60x20 }
      - { series: 'workload_route_requests_total{route="GET /b"}', values: 0+100000x20 }
      - { series: 'workload_route_refusals_total{route="GET /b"}', values: 0x20 }
      - { series: 'workload_observed_total{pipeline="Tight", would="refuse"}', values: 0+1x20 }
      - { series: 'workload_observed_total{pipeline="Fine", would="refuse"}', values: 0x20 }
      - { series: 'workload_observed_total{pipeline="Fine", would="wait"}', values: 0+9x20 }
      - { series: 'workload_fleet_store_lost{instance="one"}', values: 0x9 1x10 }
      - { series: 'workload_fleet_store_lost{instance="two"}', values: 0x20 }
      - { series: 'workload_wait_seconds_bucket{pipeline="Full", le="1"}', values: 0x20 }
      - { series: 'workload_wait_seconds_bucket{pipeline="Full", le="2"}', values: 0+100x20 }
      - { series: 'workload_wait_seconds_bucket{pipeline="Full", le="+Inf"}', values: 0+100x20 }
      - { series: 'workload_wait_seconds_bucket{pipeline="Fine", le="1"}', values: 0+100x20 }
      - { series: 'workload_wait_seconds_bucket{pipeline="Fine", le="+Inf"}', values: 0+100x20 }
    alert_rule_test:
      - { eval_time: 20m, alertname: PipelineRefuses, exp_alerts: [exp_labels: { pipeline: Full }] }
      - { eval_time: 20m, alertname: RouteRefuses, exp_alerts: [exp_labels: { route: GET /a }] }
      - { eval_time: 20m, alertname: LongWaits, exp_alerts: [exp_labels: { pipeline: Full }] }
      - { eval_time: 20m, alertname: ObservedLimitWouldRefuse, exp_alerts: [exp_labels: { pipeline: Tight }] }
      - { eval_time: 5m, alertname: FleetStoreLost, exp_alerts: [] }
      - { eval_time: 20m, alertname: FleetStoreLost, exp_alerts: [exp_labels: { instance: one }] }

  # The fullest pipeline counts. A replica that does not know its capacity, or no longer does, is left out.
  - interval: 15s
    input_series:
      - { series: 'workload_pipeline_load{job="shop", instance="one", pipeline="Adaptive"}', values: 2x20 }
      - { series: 'workload_pipeline_load{job="shop", instance="two", pipeline="Adaptive"}', values: 1x20 }
      - { series: 'workload_pipeline_load{job="shop", instance="three", pipeline="Adaptive"}', values: NaN NaN NaN NaN NaN NaN NaN NaN NaN }
      - { series: 'workload_pipeline_load{job="shop", instance="one", pipeline="Passwords"}', values: 0.25x20 }
    promql_expr_test:
      - eval_time: 2m
        expr: job:workload_load:max
        exp_samples: [{ labels: 'job:workload_load:max{job="shop"}', value: 1.5 }]

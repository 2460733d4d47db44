import { buildPageView, buildSelfDescribingEvent, newTracker } from "@snowplow/node-tracker";

const tracker = newTracker(
  { namespace: "node", appId: "node" },
  { endpoint: "127.0.0.1", protocol: "http", port: Number(process.argv[2]) },
);
tracker.setUserId("user-2");
tracker.track(buildPageView({ pageUrl: "https://example.com/a?utm_source=node", pageTitle: "Café 😀" }));
tracker.track(
  buildSelfDescribingEvent({
    event: { schema: "iglu:com.acme/rated/jsonschema/1-0-0", data: { stars: 4 } },
  }),
  [{ schema: "iglu:com.acme/product/jsonschema/1-0-0", data: { sku: "L-1", unitPrice: 19.9 } }],
);
await tracker.flush();

import { enableLinkClickTracking, LinkClickTrackingPlugin } from "@snowplow/browser-plugin-link-click-tracking";
import { enableActivityTracking, newTracker, trackPageView, trackSelfDescribingEvent } from "@snowplow/browser-tracker";

newTracker("sp", "http://127.0.0.1:8080", { appId: "browser", plugins: [LinkClickTrackingPlugin()] });
enableActivityTracking({ minimumVisitLength: 1, heartbeatDelay: 1 });
enableLinkClickTracking();
trackPageView();
document.querySelector("button").onclick = () =>
  trackSelfDescribingEvent({
    event: { schema: "iglu:com.acme/rated/jsonschema/1-0-0", data: { stars: 4 } },
    context: [{ schema: "iglu:com.acme/product/jsonschema/1-0-0", data: { sku: "L-1", unitPrice: 19.9 } }],
  });

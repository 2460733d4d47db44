"""Well-known referrers, used when no referer database is configured.

Medium, then source name, then its domains and the query parameters that hold search terms.
Lookup tries host and path, then ever shorter host suffixes: "google.com" covers its subdomains
unless they have an entry of their own. An Android app's host is its package name.
"""

_GOOGLE_SUFFIXES = """
    com ae at be bg ca ch cl cz de dk dz ee es fi fr gr hr hu ie is it kz lk lt lu lv nl no pl pt
    ro rs ru se si sk co.cr co.id co.il co.in co.jp co.ke co.kr co.ma co.nz co.th co.uk co.ve co.za
    com.ar com.au com.bd com.br com.co com.ec com.eg com.hk com.mx com.my com.ng com.pe com.ph
    com.pk com.sa com.sg com.tr com.tw com.ua com.uy com.vn
"""
_GOOGLE = " ".join(f"google.{suffix}" for suffix in _GOOGLE_SUFFIXES.split())
_GOOGLE_TOOLS = """
    accounts admin analytics calendar chat classroom cloud developers docs drive groups keep maps
    meet myaccount photos play sites support tagmanager translate
"""


def _site(domains: str) -> dict[str, list[str]]:
    return {"domains": domains.split()}


def _engine(domains: str, parameters: str = "q") -> dict[str, list[str]]:
    return {"domains": domains.split(), "parameters": parameters.split()}


SOURCES: dict[str, dict[str, dict[str, list[str]]]] = {
    "search": {
        "Google": _engine(f"{_GOOGLE} com.google.android.googlequicksearchbox", "q query"),
        "Google Images": _engine("images.google.com"),
        "Google News": _engine("news.google.com"),
        "Bing": _engine("bing.com"),
        "Yahoo!": _engine("yahoo.com yahoo.co.jp", "p q"),
        "DuckDuckGo": _engine("duckduckgo.com"),
        "Baidu": _engine("baidu.com", "wd word"),
        "Yandex": _engine("yandex.ru yandex.com yandex.by yandex.kz yandex.com.tr ya.ru", "text"),
        "Ecosia": _engine("ecosia.org"),
        "Brave": _engine("search.brave.com"),
        "Startpage": _engine("startpage.com", "query q"),
        "Qwant": _engine("qwant.com"),
        "Kagi": _engine("kagi.com"),
        "Naver": _engine("search.naver.com", "query"),
        "Daum": _engine("search.daum.net"),
        "Seznam": _engine("search.seznam.cz"),
        "Sogou": _engine("sogou.com", "query keyword"),
        "360.cn": _engine("so.com"),
        "AOL": _engine("search.aol.com search.aol.co.uk", "q query"),
        "Ask": _engine("ask.com"),
    },
    "social": {
        "Facebook": _site("facebook.com fb.com fb.me messenger.com com.facebook.katana"),
        "Instagram": _site("instagram.com com.instagram.android"),
        "Threads": _site("threads.net threads.com"),
        "Twitter": _site("twitter.com x.com t.co com.twitter.android"),
        "Bluesky": _site("bsky.app"),
        "Mastodon": _site("mastodon.social mastodon.online"),
        "LinkedIn": _site("linkedin.com lnkd.in com.linkedin.android"),
        "Youtube": _site("youtube.com youtu.be com.google.android.youtube"),
        "TikTok": _site("tiktok.com com.zhiliaoapp.musically"),
        "Reddit": _site("reddit.com redd.it com.reddit.frontpage"),
        "Pinterest": _site("pinterest.com pinterest.co.uk pinterest.de pin.it com.pinterest"),
        "Snapchat": _site("snapchat.com com.snapchat.android"),
        "WhatsApp": _site("whatsapp.com wa.me com.whatsapp"),
        "Telegram": _site("t.me web.telegram.org org.telegram.messenger"),
        "Discord": _site("discord.com discordapp.com"),
        "Slack": _site("slack.com com.slack"),
        "Twitch": _site("twitch.tv"),
        "Vimeo": _site("vimeo.com"),
        "Tumblr": _site("tumblr.com t.umblr.com"),
        "Quora": _site("quora.com"),
        "Medium": _site("medium.com"),
        "Hacker News": _site("news.ycombinator.com"),
        "GitHub": _site("github.com"),
        "StackOverflow": _site("stackoverflow.com"),
        "Vkontakte": _site("vk.com vk.ru"),
        "Weibo": _site("weibo.com weibo.cn t.cn"),
    },
    "email": {
        "Gmail": _site("mail.google.com com.google.android.gm"),
        "Outlook.com": _site(
            "outlook.live.com mail.live.com outlook.office.com outlook.office365.com "
            "com.microsoft.office.outlook"
        ),
        "Yahoo! Mail": _site("mail.yahoo.com mail.yahoo.co.jp"),
        "AOL Mail": _site("mail.aol.com"),
        "Proton Mail": _site("mail.proton.me ch.protonmail.android"),
        "Fastmail": _site("app.fastmail.com"),
        "Zoho": _site("mail.zoho.com mail.zoho.eu"),
        "Yandex Mail": _site("mail.yandex.ru mail.yandex.com"),
        "Mail.ru": _site("e.mail.ru"),
        "Naver Mail": _site("mail.naver.com"),
        "QQ Mail": _site("mail.qq.com"),
    },
    "paid": {
        "Google": _site("googleadservices.com googlesyndication.com syndicatedsearch.goog"),
        "Doubleclick": _site("doubleclick.net"),
        "Amazon Ads": _site("amazon-adsystem.com"),
        "AppNexus": _site("adnxs.com"),
        "Criteo": _site("criteo.com criteo.net"),
        "Outbrain": _site("outbrain.com"),
        "Taboola": _site("taboola.com"),
        "The Trade Desk": _site("adsrvr.org"),
    },
    "chatbot": {
        "ChatGPT": _site("chatgpt.com chat.openai.com com.openai.chatgpt"),
        "Claude": _site("claude.ai com.anthropic.claude"),
        "Google Gemini": _site("gemini.google.com bard.google.com"),
        "Microsoft Copilot": _site("copilot.microsoft.com"),
        "Perplexity": _site("perplexity.ai ai.perplexity.app.android"),
        "DeepSeek": _site("chat.deepseek.com"),
        "Grok": _site("grok.com"),
        "Meta AI": _site("meta.ai"),
        "Mistral": _site("chat.mistral.ai"),
    },
    # Without these, the suffix match would count a search engine's other products as search.
    "unknown": {
        "Google": {"domains": [f"{tool}.google.com" for tool in _GOOGLE_TOOLS.split()]},
        "Yahoo!": _site(
            "finance.yahoo.com login.yahoo.com news.yahoo.com sports.yahoo.com news.yahoo.co.jp"
        ),
    },
}

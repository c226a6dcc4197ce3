path: crawl/ap
sitemaps:
  - https://apnews.com/news-sitemap-content.xml
  - https://apnews.com/sitemap.xml
match: ^https://apnews\.com/article/
